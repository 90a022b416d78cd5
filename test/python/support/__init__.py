"""What the tests share: model builders, random programs and harnesses."""
