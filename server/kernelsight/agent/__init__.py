"""What runs in child interpreters. It imports nothing else of Kernelsight, and only by relative names."""
