"""The plain data that passes between the other parts."""
