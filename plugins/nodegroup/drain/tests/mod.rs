mod guards;
mod scheduler;
