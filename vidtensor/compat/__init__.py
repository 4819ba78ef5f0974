"""vidtensor behind other libraries' interfaces. Each module imports the library that it serves."""
