"""The screen that a template's clock rates and frequencies share, and the fit between rates."""
