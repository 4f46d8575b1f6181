"""Plain files for programs that do not use edgenet: C++, DeepStream, and boards older than JetPack 6."""
