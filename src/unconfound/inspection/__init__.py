"""Looking into a trained model: its scores, where it looks, and what it leans on."""
