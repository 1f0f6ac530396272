from tmlekit.cli import main

main()
