"""Where settings come from. Each source gives values with their keys and origins, and converts none."""
