#include "packrun/cli/command.h"

int main(int argc, char** argv) { return packrun::cli::run_program({argv + 1, argv + argc}); }
