// usage: draw_scene NAME RANKS [SOURCE] > page.html
#include <iostream>

#include "scenes.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  std::cout << test::run_scene(argv[1], std::stoi(argv[2]), argc > 3 ? argv[3] : "").html();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
