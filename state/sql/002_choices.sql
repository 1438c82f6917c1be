-- How a window was chosen, as JSON. One from the plain draw has no row.
CREATE TABLE window_choices (
    id INTEGER PRIMARY KEY REFERENCES windows,
    choice TEXT NOT NULL
) STRICT;
