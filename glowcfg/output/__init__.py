"""What is made of a configuration: tables, exports, schemas and pages."""
