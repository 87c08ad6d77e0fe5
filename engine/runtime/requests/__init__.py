"""What a request brings: its inputs, checked or made up, and its random key."""
