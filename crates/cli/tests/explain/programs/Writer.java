import java.io.RandomAccessFile;

public class Writer {
    public static void main(String[] words) throws Exception {
        try (RandomAccessFile file = new RandomAccessFile("data", "rw")) {
            for (int turn = 0; turn < 9000; turn++) file.write(new byte[1000]);
        }
    }
}
