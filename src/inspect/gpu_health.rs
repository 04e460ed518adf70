use crate::support::problem::Problem;

pub fn gpu_health(_: &std::path::Path, _: bool) -> Result<bool, Problem> {
    Err(Problem::new("this build has no verdict", "use --dump"))
}
