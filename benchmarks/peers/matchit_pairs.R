# Nearest-neighbour matching by MatchIt on a table of simulated people.
# A caliper on log TIV is a percentage of the smaller value.
suppressPackageStartupMessages(library(MatchIt))
people <- read.csv(commandArgs(trailingOnly = TRUE)[1])
people$male <- people$sex == "M"
people$log_tiv <- log(people$tiv)
# The default distance, a propensity score, finds the most pairs here.
run <- function() {
  suppressWarnings(matchit(
    male ~ age + log_tiv,
    data = people, exact = ~site,
    caliper = c(age = 1, log_tiv = log(1.03)), std.caliper = FALSE
  ))
}
seconds <- system.time(result <- run())[["user.self"]]
if (seconds < 1) seconds <- system.time(run())[["user.self"]] # the first call loads packages
means <- with(people[result$weights > 0, ], tapply(tiv, male, mean))
spread <- sqrt(mean(tapply(people$tiv, people$male, var)))
cat(sprintf("[%f, %d, %f]\n", seconds, sum(result$weights > 0) %/% 2, diff(means) / spread))
