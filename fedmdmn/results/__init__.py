"""What a run, a comparison and a study found, as their JSON files hold it."""
