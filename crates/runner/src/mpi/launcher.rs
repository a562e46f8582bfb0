//! What started this process, as its environment tells.

use std::env::{var, var_os};

/// Whether the launcher is Open MPI's own, or speaks PMIx, which Open MPI needs. MPICH's family
/// speaks PMI, and so does `srun --mpi=pmi2`.
pub fn suits_open_mpi() -> bool {
    let is_set = |name| var_os(name).is_some();
    is_set("OMPI_COMM_WORLD_SIZE") || (is_set("PMIX_RANK") && !is_set("PMI_RANK"))
}

/// `mpirun`'s come first, because inside a Slurm job it starts its own helpers with `srun`.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// How many processes the launcher started.
pub fn size() -> Option<u32> {
    SIZE_VARIABLES.iter().find_map(|name| var(name).ok()?.parse().ok())
}

/// The words that would start this many ranks again.
pub fn launch_command(ranks: u32) -> String {
    let is_mpirun =
        ["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"].map(var_os).iter().any(Option::is_some);
    let is_srun = !is_mpirun && var_os("SLURM_STEP_NUM_TASKS").is_some();
    format!("{} -n {ranks}", if is_srun { "srun" } else { "mpirun" })
}
