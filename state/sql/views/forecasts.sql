-- A row for each forecast that was sealed or missed.
-- * forecast_id, forecaster, forecast_mode
-- * generator: The author of the crux, if the forecaster was given one.
-- * day, forecast_at, sealed_at: Days since the opening, the time that bounds its news, and when
--   the reply came.
-- * status, reason: `scored`, `waiting`, `failed`, `missed`, `late`, `no_branch` or `split`, and
--   why it failed or was missed.
-- * probability: P(Yes). Given a crux, it is that of the branch that came true.
-- * market_price: The price at the start of that hour, or null if the hour is blind.
-- * outcome, brier, market_brier: The market's outcome and the two squared errors, which are null
--   unless it is `scored`.
-- * steps, thought_characters: How many replies called the search tool, and the mean length of
--   their visible text.
-- * embedding_model
CREATE VIEW forecast_scores AS
SELECT market_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', start, 'unixepoch') AS window_start,
    forecaster,
    mode AS forecast_mode,
    generator,
    (moment - start) / 86400 AS day,
    strftime('%Y-%m-%dT%H:%M:%SZ', moment, 'unixepoch') AS forecast_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', sealed_at, 'unixepoch') AS sealed_at,
    status,
    reason,
    iif(status IN ('late', 'no_branch'), NULL, belief) AS probability,
    market_price,
    outcome,
    iif(status = 'scored', (belief - (outcome = 'Yes')) * (belief - (outcome = 'Yes')), NULL)
        AS brier,
    iif(status = 'scored',
        (market_price - (outcome = 'Yes')) * (market_price - (outcome = 'Yes')), NULL)
        AS market_brier,
    steps,
    thought_characters,
    iif(mode IN ('naive_rag', 'agentic_rag'), json_extract(settings, '$.embedding_model'), NULL)
        AS embedding_model,
    event_id,
    id AS forecast_id,
    call_id,
    crux_id,
    window_id
FROM (
    SELECT *,
        CASE
            WHEN sealed_at IS NULL THEN 'missed'
            -- A tape's forecaster was told the verdict, so it gave only that branch, if any.
            WHEN told AND belief IS NULL THEN 'no_branch'
            WHEN probability IS NULL AND NOT told THEN 'failed'
            WHEN sealed_at >= closed_at OR sealed_at >= resolved_at THEN 'late'
            WHEN mode = 'crux' AND (crux_status = 'unresolvable' OR resolved_at >= closed_at
                OR belief IS NULL AND window_status = 'void') THEN 'no_branch'
            WHEN outcome = 'split' THEN 'split'
            WHEN outcome IS NULL OR belief IS NULL THEN 'waiting'
            ELSE 'scored'
        END AS status
    FROM (
        SELECT f.*, w.market_id, w.start, w.event_id, w.status AS window_status, p.settings,
            m.name AS forecaster, g.name AS generator, k.outcome, c.status AS crux_status,
            v.resolved_at, f.mode = 'crux' AND json_extract(p.settings, '$.recorded') IS 1 AS told,
            CASE WHEN f.mode != 'crux' THEN f.probability
                WHEN v.resolution = 'Yes' THEN f.if_yes
                WHEN v.resolution = 'No' THEN f.if_no END AS belief,
            -- A closure that was later undone still told the world something.
            (SELECT min(closed_at) FROM closures
                WHERE market_id = w.market_id AND noted_at >= w.start) AS closed_at,
            (SELECT coalesce(b.price, (
                    SELECT earlier.price FROM bars earlier
                    WHERE earlier.market_id = b.market_id AND earlier.hour < b.hour
                        AND earlier.price IS NOT NULL
                    ORDER BY earlier.hour DESC LIMIT 1))
                FROM bars b WHERE b.market_id = w.market_id AND b.hour = f.moment / 3600 * 3600
                    AND b.source != 'blind') AS market_price
        FROM forecasts f
        JOIN windows w ON w.id = f.window_id
        JOIN forecast_plans p ON p.window_id = w.id
        JOIN markets k ON k.id = w.market_id
        JOIN models m ON m.id = f.model_id
        LEFT JOIN cruxes c ON c.id = f.crux_id
        LEFT JOIN models g ON g.id = c.model_id
        LEFT JOIN verdicts v ON v.id = c.verdict_id
    )
);

-- A row for each sealed crux and each forecaster of its window.
-- * generator, question, crux_status, resolution, flagged, kl
-- * forecaster, status, p_crux, p_if_yes, p_if_no: The forecast of the crux, and of the market on
--   each branch. They are null if there is none.
-- * predicted_voi, incoherence: The expected score, and how far the P(Yes) that the branches imply
--   lies from `baseline`.
-- * baseline, informed, outcome, gain: The `brief` forecast, the one that counts with the crux, the
--   outcome, and the fall in squared error.
CREATE VIEW crux_forecasts AS
SELECT *,
    (baseline - (outcome = 'Yes')) * (baseline - (outcome = 'Yes'))
        - (informed - (outcome = 'Yes')) * (informed - (outcome = 'Yes')) AS gain
FROM (
    SELECT b.market_id,
        b.window_start,
        c.window_status,
        c.model AS generator,
        b.forecaster,
        c.question,
        c.status AS crux_status,
        c.resolution,
        c.flags IS NOT NULL AS flagged,
        s.status,
        f.probability AS p_crux,
        f.if_yes AS p_if_yes,
        f.if_no AS p_if_no,
        b.probability AS baseline,
        abs(f.probability * f.if_yes + (1 - f.probability) * f.if_no - b.probability)
            AS incoherence,
        iif(s.status = 'late', NULL, f.predicted_voi) AS predicted_voi,
        c.kl,
        b.outcome,
        CASE
            WHEN b.status != 'scored' OR c.window_status NOT IN ('final', 'void') THEN NULL
            WHEN c.status = 'invalid' OR s.status = 'no_branch' THEN b.probability
            ELSE s.probability
        END AS informed,
        b.event_id,
        c.crux_id,
        b.window_id
    FROM forecast_scores b
    JOIN forecast_plans p ON p.window_id = b.window_id
    JOIN crux_scores c ON c.window_id = b.window_id
    LEFT JOIN forecast_scores s ON s.crux_id = c.crux_id AND s.forecaster = b.forecaster
    LEFT JOIN forecasts f ON f.id = s.forecast_id
    WHERE b.forecast_mode = 'brief' AND json_extract(p.settings, '$.cruxes')
        AND c.board = 'closed' AND c.sealed_at IS NOT NULL
        AND (s.forecast_id IS NOT NULL OR json_extract(p.settings, '$.recorded') IS NULL)
);
