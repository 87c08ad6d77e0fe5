# Saves the partitioned network with its weights, as an archive that loads and runs.
save_dag: true
save_dag_with_constants: true
save_dag_in_zip_mode: true
