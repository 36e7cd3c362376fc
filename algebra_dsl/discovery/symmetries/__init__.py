"""The linear maps of its inputs that leave a function unchanged."""
