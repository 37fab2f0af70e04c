"""What is known without fitting."""
