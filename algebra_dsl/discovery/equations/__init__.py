"""The equations that operations keep on samples."""
