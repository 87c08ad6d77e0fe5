"""The compiler and runtime. Import it as `glowcfg.engine`; a bare `import engine` loads a second copy."""
