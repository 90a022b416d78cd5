"""What `import qnn` offers for compiling and running models."""
