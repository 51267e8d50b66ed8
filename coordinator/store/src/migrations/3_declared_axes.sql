-- The names of the axes in the benchmark's file, as JSON. They tell a program's cell from the axes that its rows add.
ALTER TABLE run_benchmarks ADD COLUMN declared_axes TEXT NOT NULL DEFAULT 'null';
