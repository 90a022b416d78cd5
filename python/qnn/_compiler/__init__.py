"""From a source to compiled code: the driver, its cache and worker, variants and export."""
