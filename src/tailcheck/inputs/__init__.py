"""Files, formulas, validation and one adapter per outside library. The only room that parses."""
