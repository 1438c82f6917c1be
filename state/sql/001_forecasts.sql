-- For a window that opened with forecasts on: who is asked, how, and from what money.
CREATE TABLE forecast_plans (
    window_id INTEGER PRIMARY KEY REFERENCES windows,
    model_ids TEXT NOT NULL,
    settings TEXT NOT NULL,
    noted_at INTEGER NOT NULL,
    -- As in `reservations`, and apart from them, so that neither can spend the other's.
    dollars REAL NOT NULL,
    calls REAL NOT NULL,
    spent_dollars REAL NOT NULL DEFAULT 0,
    spent_calls INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Forecasts still to be made. Each becomes the row of `forecasts` with the same id.
CREATE TABLE forecast_tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    window_id INTEGER NOT NULL REFERENCES forecast_plans,
    model_id INTEGER NOT NULL REFERENCES models,
    mode TEXT NOT NULL,
    crux_id INTEGER REFERENCES cruxes,
    moment INTEGER NOT NULL,  -- nothing first seen after it is shown
    ask_from INTEGER NOT NULL,  -- the moment, or the crux's seal
    ask_until INTEGER NOT NULL
) STRICT;
CREATE INDEX forecast_tasks_by_time ON forecast_tasks (ask_from);

-- The requests of a forecast's latest conversation.
CREATE TABLE forecast_calls (
    forecast_id INTEGER NOT NULL,
    call_id INTEGER NOT NULL REFERENCES calls,
    PRIMARY KEY (forecast_id, call_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE forecasts (
    id INTEGER PRIMARY KEY,
    window_id INTEGER NOT NULL REFERENCES windows,
    model_id INTEGER NOT NULL REFERENCES models,
    mode TEXT NOT NULL,
    crux_id INTEGER REFERENCES cruxes CHECK ((crux_id IS NOT NULL) = (mode = 'crux')),
    moment INTEGER NOT NULL,
    sealed_at INTEGER,  -- null if no reply came in time
    call_id INTEGER REFERENCES calls,
    probability REAL CHECK (probability BETWEEN 0 AND 1),  -- of the crux, if there is one
    if_yes REAL CHECK (if_yes BETWEEN 0 AND 1),
    if_no REAL CHECK (if_no BETWEEN 0 AND 1),
    predicted_voi REAL,  -- stored, since the stock shell may have no logarithm
    reason TEXT CHECK ((reason IS NULL) = (probability IS NOT NULL)),
    steps INTEGER,
    thought_characters REAL
) STRICT;
CREATE UNIQUE INDEX forecasts_once
ON forecasts (window_id, model_id, mode, moment, coalesce(crux_id, 0));

CREATE TRIGGER forecasts_stay_sealed BEFORE UPDATE ON forecasts BEGIN
    SELECT raise(ABORT, 'a sealed forecast cannot be changed');
END;
