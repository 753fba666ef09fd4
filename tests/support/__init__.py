"""What tests with real servers and processes share."""
