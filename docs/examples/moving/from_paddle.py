import glowcfg

glowcfg.define("check_nan_inf", False, "Checks each result.")
glowcfg.define("num_threads", 1, "Threads to use.", type=glowcfg.Int32)
glowcfg.define("use_arena", True, "Pools memory.", writable=False)
glowcfg.parse(arguments=[])  # reads FLAGS_* variables, as importing Paddle does

glowcfg.set_flags({"FLAGS_check_nan_inf": True})
print(glowcfg.get_flags(["FLAGS_check_nan_inf", "FLAGS_num_threads"]))
print(glowcfg.exported_flags()["use_arena"].is_writable)
