"""The null ladder, which is climbed after the gates."""
