use crate::support::problem::Problem;

pub fn events(_: &std::path::Path) -> Result<(), Problem> {
    Err(Problem::new("this build has no events", "use --dump"))
}
