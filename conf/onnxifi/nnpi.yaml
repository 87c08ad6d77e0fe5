# Runs on emulated NNPI cards.
backend_name: NNPI
