#pragma once

// All of the library. docs/guides/cpp-library.md is the way in.

#include "opdiff/files.h"
#include "opdiff/option_text.h"
#include "opdiff/render.h"
#include "opdiff/session.h"
