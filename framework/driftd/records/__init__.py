"""From decoded records to arrays: which field is what, and what each value means."""
