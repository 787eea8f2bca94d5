"""What stands behind the `Sandbox` port: confined workers that run untrusted code."""
