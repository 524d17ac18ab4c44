// The program that libcistern starts when it has call sites to show: a line for each line of
// frames. In the user's own process, libdw would crash on another release's libelf.
#include <algorithm>
#include <iostream>

#include "src/names/namer.hpp"

int main() try {
    // The caller reads nothing until it has written all.
    std::vector<std::string> stacks;
    for (std::string line; std::getline(std::cin, line);) stacks.push_back(line);
    cistern::names::Namer namer;
    for (const std::string &stack : stacks) {
        std::string site = namer.site_of(stack);
        std::ranges::replace(site, '\n', ' ');
        std::cout << site << '\n';
    }
} catch (const std::exception &) {
    return 1;
}
