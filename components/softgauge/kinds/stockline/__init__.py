"""The depth of a blast furnace's burden under each radar."""
