import glowcfg

PORT = glowcfg.define("port", 8080, "The port to listen on.", minimum=1)

glowcfg.parse()
print("Listening on", PORT.value)
