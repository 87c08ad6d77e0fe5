# Saves the model as it was loaded, and the inputs and outputs of each run.
save_model: true
save_io: true
