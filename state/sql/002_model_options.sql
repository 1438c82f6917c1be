-- A model's temperature, stream and extra_body, as JSON. One that sets none of them has no row.
CREATE TABLE model_options (
    id INTEGER PRIMARY KEY REFERENCES models,
    options TEXT NOT NULL
) STRICT;
