"""What moto lacks. Each module has `extend(app)`, which returns the WSGI app to serve."""
