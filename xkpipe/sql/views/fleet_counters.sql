-- One row per kernel and counter over all runs. Runs that sampled different counters merge into one wider
-- profile. Compare its counters by `per_cycle`.
SELECT * EXCLUDE (scope, job, run, labels)  -- noqa: RF02
FROM _counters
WHERE scope = ''
