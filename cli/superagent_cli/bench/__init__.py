"""`bench`: runs the product on the workloads in `superagent_sim.bench`, beside their baselines."""
