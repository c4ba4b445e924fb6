// Starts chaos in a process, and takes each trial's recipe.

#include <cstdlib>

#include "chaos/delays.h"
#include "chaos/line_up.h"
#include "chaos/platform.h"
#include "chaos/recipe.h"
#include "chaos/workgroups.h"

namespace ireeharness::chaos {
namespace {

void Follow(const char* text) {
  Recipe& recipe = g_recipe;
  for (auto* field : {&recipe.seed, &recipe.affinity, &recipe.order, &recipe.line_up,
                      &recipe.starve, &recipe.preempt, &recipe.poison, &recipe.poison_slabs}) {
    char* rest = nullptr;
    *field = std::strtoull(text, &rest, 10);
    text = rest;
  }
  BeginDelays();
  BeginLineUps();
  ++recipe.trial;
}

__attribute__((constructor)) void Start() {
  StartPlatform();
  AddLayers();
  if (const char* text = std::getenv("IREEHARNESS_CHAOS")) Follow(text);
}

}  // namespace
}  // namespace ireeharness::chaos

void ireeharness_chaos_begin(const char* recipe) {
  ireeharness::chaos::Follow(recipe);
  ireeharness::chaos::IncludeThisThread(true);
}

void ireeharness_chaos_end() { ireeharness::chaos::IncludeThisThread(false); }
