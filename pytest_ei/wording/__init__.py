"""What no claim, record or report may say of a model: the words behind gate 7."""
