"""`--app` and `hydra_main`: the commands on an unedited program."""
