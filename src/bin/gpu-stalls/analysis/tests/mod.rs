//! Each test writes down what some threads did, and checks the report.

mod causes;
mod hangs;
mod ranks;
mod script;
