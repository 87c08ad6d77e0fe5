# Runs on emulated Habana cards.
backend_name: Habana
