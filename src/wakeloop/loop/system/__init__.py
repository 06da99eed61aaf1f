"""What differs between systems in the loop: its pipes and its child processes."""
