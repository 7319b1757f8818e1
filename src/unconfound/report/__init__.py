"""Self-contained HTML reports: one module and one template for each page."""
