"""`env=logs`: a plant that is known only from CSV files, and the model of it in which a policy learns."""
