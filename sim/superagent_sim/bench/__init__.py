"""The workloads and baselines of `superagent bench`. docs/benchmarks.md describes them."""
